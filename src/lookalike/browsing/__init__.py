"""What an interactive viewer needs of an index: paged listings, thumbnails, and decoding in workers."""
