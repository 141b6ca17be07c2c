# Python packages come from the environment that is active when Bazel runs: see docs/installing.md.
workspace(name = "textgan_tf_workspace")
