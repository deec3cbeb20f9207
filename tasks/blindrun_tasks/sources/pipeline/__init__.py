"""The input pipeline: download, file discovery, table reading, label joining and label mapping."""
