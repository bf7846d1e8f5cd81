import pytest

from pdejet import load


@pytest.fixture(params=["csv", "xlsx", "parquet", "large", "frame", "arrays"])
def stored(request, tmp_path, monkeypatch):
    """Loads a DataFrame by way of each kind of table. A large one is a Parquet file that stays on disk."""

    def read(frame, **options):
        path = tmp_path / f"table.{request.param.replace('large', 'parquet')}"
        if request.param == "large":
            monkeypatch.setattr("pdejet.data.parquet.MOST_LOADED", 2)
            monkeypatch.setattr("pdejet.data.lazy.MOST_LOADED", 2)
        if request.param in ("frame", "arrays"):
            return load(frame if request.param == "frame" else {k: v.to_numpy() for k, v in frame.items()}, **options)
        getattr(frame, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
        return load(path, **options)

    return read
