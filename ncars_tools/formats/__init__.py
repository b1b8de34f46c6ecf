"""One module for each format of file. `ncars_tools.streams` opens and cleans them all the same way."""
