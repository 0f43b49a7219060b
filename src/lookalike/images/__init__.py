"""Files to pixels: find the files, and turn one into upright sRGB pixels at the size asked for."""
