import pandas as pd
import pytest

import privlabel
from privlabel.workflows.export import TABLES, Export


def test_a_new_table_is_one_entry(voted_study, tmp_path, monkeypatch):
    def names(results):
        return pd.DataFrame({"image": results.catalog.names})

    monkeypatch.setitem(TABLES, "names", Export(names, takes_attributes=False, takes_split=False, private=True))
    privlabel.export("names", study=voted_study, output=tmp_path / "names.csv")
    assert (tmp_path / "names.csv").read_text().startswith("image\n000.jpg\n")
    assert (tmp_path / "names.csv").stat().st_mode & 0o077 == 0
    with pytest.raises(privlabel.PrivlabelError, match="Leave out --attributes"):
        privlabel.export("names", study=voted_study, attributes=["a4_gender"])
    with pytest.raises(privlabel.PrivlabelError, match="Leave out --split"):
        privlabel.export("names", study=voted_study, split="test")
