repo:
  namespace: goshmem
  api: v2.0
