"""The search pipeline (retrieve, fuse, rerank, aggregate by file), batch search and clustering."""
