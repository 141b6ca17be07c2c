"""What Bazel's own files load from bazel_skylib."""

def bzl_library(name, **_):
    native.filegroup(name = name)
