import pytest

from idlepool.protocol.output_routes import OutputRoutes


@pytest.mark.parametrize(
    ("routes", "name", "expected"),
    [
        (OutputRoutes(["a/b"], {}), "a/b/c", ("b", ("c",))),
        (OutputRoutes(["a/b"], {}, keeps_paths=True), "a/b/c", ("a/b", ("c",))),
        (OutputRoutes(["a/"], {}), "a/.c", None),
        (OutputRoutes(None, {".c": "c"}), ".c", ("c", ())),
        (OutputRoutes(None, {"a": "x", "a/b": "y"}), "a/b", ("y", ())),
        (OutputRoutes(None, {"a": "x", "a/b": "y"}), "a/c", ("x", ("c",))),
        (OutputRoutes(None, {"a": "x/"}), "a/c", ("x/a", ("c",))),
        (OutputRoutes(None, {"a": "https://h/x/?key=1"}), "a", ("https://h/x/?key=1", ("a",))),
        (OutputRoutes(None, {"a": "https://h/x?key=/"}), "a", ("https://h/x?key=/", ())),
    ],
)
def test_an_output_is_bound_where_the_submit_file_says(routes, name, expected):
    assert routes.route(name) == expected
