repo:
  namespace: pinmalloc
  api: v2.0
