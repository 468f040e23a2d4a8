"""Profiles that releases have stored can be compared with today's."""

from support import ROOT, lamina, lamina_json


def test_a_stored_profile_matches_a_new_one_row_for_row(tmp_path):
    stored_profiles = sorted(ROOT.glob("tests/fixtures/*/profile.json"))
    assert stored_profiles
    for stored in stored_profiles:
        lamina("profile", stored.with_name("graph.lam"), "--runs", 3, "-o", tmp_path / "new.json")
        rows = lamina_json("diff", stored, tmp_path / "new.json")["rows"]
        assert len(rows) > 5
        assert {row["kind"] for row in rows if row["layers"]} == {"matched"}
