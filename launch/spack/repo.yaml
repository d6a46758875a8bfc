repo:
  namespace: millrace
