"""The status page: server-rendered, with no scripts and no outside assets."""
