"""Reading and solving a user's recordings, and exporting the solution.

A measurement is one measured bearing (a "cut" in the user docs and the output), and a fix is one logged position of a
track. `ReadOptions` selects the measurements and sets their clock offset, bearing convention and sensor position.
Positions are often complex numbers, north + i east, so that a vector's argument is its bearing.
"""
