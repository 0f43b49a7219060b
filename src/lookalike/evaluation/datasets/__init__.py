"""The images of a data set and their labels: from directories, file numbers or a table."""
