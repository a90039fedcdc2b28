"""Detection of misinterpreted input, such as a clock offset or the wrong bearing convention.

The user docs call this the "second look". Each alternative input hypothesis is scored with a coarse fit. If one has a
much higher likelihood than the input as read, the solution is flagged.
"""
