"""The Ray Serve application: HTTP API, web page, inspection pipeline and model replicas."""
