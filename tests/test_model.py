import json

import pytest
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from hdgist import Checkpoint, HDGistError, load_model, load_tokenizer
from hdgist.gist_format import CALL, END_CALL, Marker
from hdgist.layout import NONE, Layout
from tiny import FAMILIES, TOOLS, WEATHER, calls, make_base, prompt, user

CHAT = [user("Weather in Oslo?"), calls(("weather", {"city": "Oslo", "unit": "kelvin"}), ("light", {"on": True}))]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("family", FAMILIES)
def test_without_tools_it_gives_the_stock_logits(tmp_path, family):
    checkpoint = Checkpoint.untrained(make_base(tmp_path, family))
    ids = load_tokenizer(checkpoint).apply_chat_template([user("Hello there")], return_tensors="pt")["input_ids"]
    stock = AutoModelForCausalLM.from_pretrained(tmp_path)(ids).logits
    torch.testing.assert_close(load_model(checkpoint)(ids).logits[..., : stock.shape[-1]], stock)


@pytest.mark.parametrize("tag", [CALL, END_CALL])
def test_a_call_tag_that_the_base_lacks_can_be_the_likeliest_token(tmp_path, tag):
    checkpoint = Checkpoint.untrained(make_base(tmp_path, "llama"))
    model, token = load_model(checkpoint), checkpoint.vocabulary.ids[tag]
    assert model.head(model.lm_head.weight[token]).argmax() == token


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"model_type": "cohere"}, "'cohere'"), ({"layer_types": ["mamba", "attention"]}, "Mamba")],
)
def test_other_families_are_refused_by_name(tmp_path, change, cause):
    config = make_base(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(HDGistError, match=cause):
        load_model(Checkpoint.untrained(tmp_path))


def test_tool_order_changes_no_logit(model, renderer):
    reply = [prompt(renderer, CHAT, tools, open_reply=False) for tools in (TOOLS, TOOLS[::-1])]
    first, second = (model(torch.tensor([ids]), logits_to_keep=40).logits for ids in reply)
    torch.testing.assert_close(first, second, atol=1e-4, rtol=0)


def changed_by(model, layout, tokens):
    """Which tokens of the reply get other logits when these tokens' keys and values are replaced by noise."""
    reply = layout.threads[-1].tokens
    visible = torch.from_numpy(layout.mask())[None]

    def logits(first, last, cache):
        part = slice(first, last)
        ids, positions = torch.tensor([layout.ids[part]]), torch.tensor([layout.positions[part]])
        return model.decode(ids, positions, visible[:, part, :last], cache)

    outcomes = []
    for noisy in ([], tokens):
        logits(0, reply[0], cache := DynamicCache())
        for layer in cache.layers:
            for states in (layer.keys, layer.values):
                states[:, :, noisy] = 5 * torch.randn_like(states[:, :, noisy])
        outcomes.append(model.head(logits(reply[0], len(layout), cache).last_hidden_state)[0])
    return dict(zip(reply, (outcomes[0] != outcomes[1]).any(-1).tolist(), strict=True))


def test_a_hidden_key_or_value_changes_no_logit(model, renderer, vocabulary):
    layout = Layout(vocabulary, prompt(renderer, CHAT, TOOLS, open_reply=False))
    documentation = [token for thread in layout.tools() for token in thread.tokens]
    hidden = [token for token in documentation if layout.gates[token] == NONE]
    uncalled_arguments = [token for token in layout.tools()[2].tokens if layout.gates[token] > 0]
    assert not any(changed_by(model, layout, hidden + uncalled_arguments).values())
    assert all(changed_by(model, layout, documentation[-1:]).values())


def test_a_value_gist_matters_only_inside_its_own_argument(model, renderer, vocabulary):
    def reply_tokens_changed(model, arguments):
        ids = prompt(renderer, [CHAT[0], calls(("weather", arguments))], [WEATHER], open_reply=False)
        layout = Layout(vocabulary, ids)
        changed = changed_by(model, layout, [layout.ids.index(vocabulary.ids[Marker.GIST_VALUE])])
        return vocabulary.decode(layout.ids[token] for token, differs in changed.items() if differs)

    assert reply_tokens_changed(model, {"city": "Oslo"}) == ""
    # With one layer, no later token can learn of the gist through a token that saw it.
    model.model.layers = model.model.layers[:1]
    model.model.config.num_hidden_layers = 1
    assert reply_tokens_changed(model, {"city": "Oslo", "unit": "kelvin", "z": 1}) == '": "kelvin'


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_changes_no_logit(model, tokenizer, side):
    chats = [CHAT, [user("Hi")]]
    batch = tokenizer.apply_chat_template(
        chats, tools=TOOLS, padding=True, return_tensors="pt", tokenizer_kwargs={"padding_side": side}
    )
    alone = model(**tokenizer.apply_chat_template(chats[1], tools=TOOLS, return_tensors="pt")).logits[0]
    together = model(**batch).logits[1, batch["attention_mask"][1].bool()]
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


def test_the_loss_leaves_out_markers_and_the_contract(model, tokenizer, vocabulary):
    ids = tokenizer.apply_chat_template(CHAT, tools=TOOLS, return_tensors="pt")["input_ids"]
    output, layout = model(ids, labels=ids), Layout(vocabulary, ids[0].tolist())
    pairs = zip(layout.sources, layout.ids, strict=True)
    written = torch.tensor([source for source, token in pairs if source and token not in vocabulary.markers])
    torch.testing.assert_close(
        output.loss, torch.nn.functional.cross_entropy(output.logits[0, written - 1], ids[0, written])
    )


def test_positions_from_outside_are_refused(model):
    with pytest.raises(HDGistError, match="position_ids"):
        model(torch.tensor([[1]]), position_ids=torch.tensor([[5]]))
