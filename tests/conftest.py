def pytest_addoption(parser):
    parser.addoption("--cpu", action="append", choices=("arm64", "intel", "amd", "armv7"))
    parser.addoption("--kernel", default="", help="the guests' kernel, as for scripts/vm")
    parser.addoption(
        "--long", action="store_true", help="run every test on every CPU, at full size"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_cpu(name): runs only if this CPU is being tested")
    config.addinivalue_line("markers", "needs_kernel(name): runs only with this --kernel")


def pytest_collection_modifyitems(config, items):
    def is_chosen(item):
        cpus = config.getoption("cpu")
        kernel = config.getoption("kernel")
        if any(mark.args[0] != kernel for mark in item.iter_markers("needs_kernel")):
            return False
        return not cpus or all(mark.args[0] in cpus for mark in item.iter_markers("needs_cpu"))

    items[:] = filter(is_chosen, items)
