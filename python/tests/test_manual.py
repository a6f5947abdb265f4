import re
import shutil
from pathlib import Path

from conftest import REPOSITORY


def run_examples(page):
    Path("examples").mkdir()
    shutil.copy(REPOSITORY / "examples/reviews.csv", "examples")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL):
        exec(example, names)  # noqa: S102
    return names


def test_the_examples_in_the_python_guide_work(provider, monkeypatch):
    monkeypatch.setenv("GROQ_BASE_URL", provider.url)
    names = run_examples("docs/python.md")
    for frame in names["labelled"], names["all_labelled"]:
        assert frame["status"].value_counts().to_dict() == {"answered": 59, "skipped": 1}
        assert set(frame["sentiment"].dropna()) == {"positive", "neutral", "negative"}
    assert names["reply"].choices[0].message.content


def test_the_example_in_the_readme_works():
    assert run_examples("README.md")["labelled"]["mood"].count() == 59
