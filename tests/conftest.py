def pytest_addoption(parser):
    parser.addoption("--cpu", action="append", choices=("arm64", "intel", "amd", "armv7"))
