"""Sources of rows, as tables of named columns that are read where they lie."""
