import pytest

files_only = pytest.mark.parametrize("engine", ["sqlite"])


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    return request.param
