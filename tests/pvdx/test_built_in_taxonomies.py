import pytest

from pvdx.taxonomy import BUILT_IN, Taxonomy

NAMES = sorted(file.stem for file in BUILT_IN.glob("*.yaml"))
PUBLISHED_LABELS = {
    "revl8": "crack star_crack finger black_core thick_line horizontal_dislocation "
    "vertical_dislocation short_circuit corner fragment",
    "thermal": "Cell Cell-Multi Cracking Hot-Spot Hot-Spot-Multi Shadowing Diode Diode-Multi "
    "Vegetation Soiling Offline-Module",
    "surface": "bird-drop dusty electrical-damage Physical-Damage snow-covered",
    "multi-defect": "black_border broken hot_spot no_electricity scratch",
}


@pytest.mark.parametrize("name", PUBLISHED_LABELS)
def test_the_public_sets_defects_are_known_and_none_is_clean(name):
    taxonomy = Taxonomy.load(name)
    assert all(taxonomy[label].name != taxonomy.clean for label in PUBLISHED_LABELS[name].split())


def test_thermal_keeps_all_twelve_classes_apart():
    thermal, labels = Taxonomy.load("thermal"), PUBLISHED_LABELS["thermal"].split()
    assert len({thermal[label].name for label in [*labels, "No-Anomaly"]}) == 12


@pytest.mark.parametrize("label", ["soiling", "shading", "pid", "delamination", "hot spot"])
def test_a_defect_outside_the_eight_is_not_passed_off_as_one_of_them(label):
    assert Taxonomy.load("revl8").find(label) is None


@pytest.mark.parametrize("name", NAMES)
def test_every_class_is_described_and_only_clean_is_harmless(name):
    taxonomy = Taxonomy.load(name)
    for defect in taxonomy.classes:
        assert all((defect.appearance, defect.mechanism, defect.action))
        assert (defect.severity == 0) == (defect.name == taxonomy.clean)
