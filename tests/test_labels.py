import pytest
import tensorflow as tf

from tokenmill.transforms import labels


@pytest.mark.parametrize(
    ("counts", "names"),
    [
        ({"10": 9, "2": 1, "-1": 3, "0.5": 1}, ["-1", "0.5", "2", "10"]),
        ({"10": 9, "2": 1, "x": 1}, ["10", "2", "x"]),
        ({"pos": 5, "POS": 1, "Neg": 2}, ["Neg", "pos"]),
        ({"nan": 1, "1": 1, "007": 1}, ["007", "1", "nan"]),
    ],
)
def test_order(counts, names):
    assert labels.order(counts) == names


def test_cleaning_undoes_only_what_saving_did():
    cleaned = map(
        labels.clean, [" pos ", "1.0", "-2.00", "007", "1.50", "v1.0", "e\u0301", "1,000"]
    )
    assert list(cleaned) == ["pos", "1", "-2", "007", "1.50", "v1.0", "é", "1,000"]


def test_a_label_in_its_own_case_comes_first():
    found = labels.look_up(tf.constant(["A", "a", "É", "b", ""]), tf.constant(["a", "A", "é"]))
    assert found.numpy().tolist() == [1, 0, 2, -1, -1]
