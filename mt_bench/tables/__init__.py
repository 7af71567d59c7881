"""Reading and writing users' files: CSV, TSV, xlsx and Parquet.

`reading` turns a file into a `Sheet` of cells under a header, and `cells` reads a column of them as numbers, dates or
text. `inference` decides what the columns of a training file are, and `conforming` reads new rows in the same way.
"""
