import pickle
import subprocess
import sys

from moot.agents.plugins import FunctionRef


def module_in(folder, name, source):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(source)
    return folder


def test_two_folders_may_each_have_a_module_of_one_name(tmp_path):
    before = list(sys.path), list(sys.meta_path)
    folders = [module_in(tmp_path / name, "namesake", f"def name(): return {name!r}") for name in "ab"]
    assert [FunctionRef.beside("namesake:name", folder).load()() for folder in folders] == ["a", "b"]
    assert (sys.path, sys.meta_path) == before


def test_a_function_may_import_its_neighbour_late(tmp_path):
    module_in(tmp_path, "late_neighbour", "WORD = 'here'")
    module_in(tmp_path, "late_importer", "def word():\n    from late_neighbour import WORD\n    return WORD")
    assert FunctionRef.beside("late_importer:word", tmp_path).load()() == "here"


def test_a_function_travels_with_its_neighbours_to_a_process_that_lacks_them(tmp_path):
    folder = module_in(tmp_path / "code", "sent_words", "WORD = 'far'")
    module_in(folder, "sent_rules", "import sent_words\ndef word(): return sent_words.WORD")
    sent = pickle.dumps(FunctionRef.beside("sent_rules:word", folder))
    receive = "import pickle, sys; ref = pickle.load(sys.stdin.buffer); print(ref, ref.load()())"
    assert subprocess.check_output([sys.executable, "-c", receive], input=sent) == b"sent_rules:word far\n"
