"""On-disk caches: the LRU directory cache and Hugging Face model downloads."""
