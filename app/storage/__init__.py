"""SQL, Milvus, the cache and the job queue."""
