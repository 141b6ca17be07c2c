# The presets are imported as `textgan_flags`, so they are copied into a directory of that name.

FILES = glob([
    "__init__.py",
    "*/*.flags",
])

[
    genrule(
        name = "copy/" + file,
        srcs = [file],
        outs = ["textgan_flags/" + file],
        cmd = "cp $< $@",
    )
    for file in FILES
]

py_library(
    name = "flags",
    data = FILES + ["textgan_flags/" + file for file in FILES],
    imports = ["."],
    visibility = ["//textgan_tf:__pkg__"],
)
