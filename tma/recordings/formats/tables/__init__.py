"""Table parsing shared by CSV files and workbooks: from rows of cells to fixes and measurements."""
