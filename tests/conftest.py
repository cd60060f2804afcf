def pytest_addoption(parser):
    parser.addoption("--cpu", action="append", choices=("arm64", "intel", "amd", "armv7"))
    parser.addoption("--kernel", default="", help="the guests' kernel, as for scripts/vm")
    parser.addoption(
        "--long", action="store_true", help="run every test on every CPU, at full size"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_cpu(name): runs only if this CPU is being tested")


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        cpus = config.getoption("cpu")
        return not cpus or all(mark.args[0] in cpus for mark in item.iter_markers("needs_cpu"))

    items[:] = filter(is_chosen, items)
