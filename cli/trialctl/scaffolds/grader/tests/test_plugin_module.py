from plugin_module import PluginClass, PluginClassOptions

from ledgerd_contracts import Case, Evidence, Outcome


def test_only_a_short_answer_passes():
    grader, case = PluginClass(PluginClassOptions(max_words=2)), Case("one", {"prompt": "Where?"})
    assert grader.grade(case, Evidence("In Paris")).outcome is Outcome.PASS
    assert grader.grade(case, Evidence("It is in Paris")).outcome is Outcome.FAIL


def test_it_conforms(ledgerd_conformance):
    ledgerd_conformance("plugin-name")
