from plugin_module import PluginClass, PluginClassOptions

from ledgerd_contracts import Setup


def test_the_suffix_follows_the_prompt():
    setup = Setup(PluginClassOptions(suffix=" Be brief."), "", "openai", "a-model", 100, None)
    assert PluginClass.only_request(setup, "Why?").body["messages"] == [{"role": "user", "content": "Why? Be brief."}]


def test_it_conforms(ledgerd_conformance):
    ledgerd_conformance("plugin-name")
