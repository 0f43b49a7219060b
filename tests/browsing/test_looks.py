import numpy as np
import pytest

from lookalike.browsing.looks import Looks, find_look
from lookalike.errors import NotFound


def create_looks(*clusters):
    return Looks().update_looks("markov", lambda: [*map(np.array, clusters)], None)


def test_a_key_leads_to_the_look_with_most_of_its_images_after_another_clustering():
    key = create_looks([1, 2, 3, 4], [5, 6])[0].key
    assert find_look(create_looks([1, 5, 6, 7], [3, 4]), key).contents.tolist() == [3, 4]
    with pytest.raises(NotFound):
        find_look(create_looks([5, 6]), key)


@pytest.mark.parametrize(
    ("method", "added", "is_clustered_anew"),
    [("markov", [9], False), ("markov", [9, 10], True), ("x", [], True)],
)
def test_only_growth_or_another_method_clusters_anew(method, added, is_clustered_anew):
    looks = Looks()
    looks.update_looks("markov", lambda: [np.arange(4)], None)
    (look,) = looks.update_looks(method, lambda: [np.array([99])], lambda old: [np.append(old[0], added)])
    assert look.contents.tolist() == ([99] if is_clustered_anew else [0, 1, 2, 3, *added])
