import test_docs


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    test_docs.test_the_examples_run(test_docs.ROOT / "docs" / "libraries.md", tmp_path, monkeypatch, capsys)
