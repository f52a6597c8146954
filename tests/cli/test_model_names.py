"""Files, folders and hub names, and converting them."""

import json
import os
import shutil
import signal
import threading

import gguf
import numpy as np
import pytest
from mock_hub import MockHub
from safetensors.numpy import load_file, save_file
from scripted_model import write_scripted
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

GREEDY = ["-p", "Hello", "-n", 12, "--temp", 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A random Llama in Hugging Face's layout, with more rows of embeddings than tokens."""
    path = tmp_path_factory.mktemp("folder")
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": 264,
        "hidden_size": 256,
        "intermediate_size": 256,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "max_position_embeddings": 128,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
    }
    (path / "config.json").write_text(json.dumps(config))
    layer = "model.layers.0"
    shapes = {"model.embed_tokens": (264, 256), "lm_head": (264, 256), "model.norm": 256}
    shapes |= {f"{layer}.{name}_layernorm": 256 for name in ["input", "post_attention"]}
    shapes |= {f"{layer}.self_attn.{name}_proj": (256, 256) for name in "qkvo"}
    shapes |= {f"{layer}.mlp.{name}_proj": (256, 256) for name in ["gate", "up", "down"]}
    random = np.random.default_rng(1)
    tensors = {f"{name}.weight": random.normal(0, 0.1, shape).astype("f4") for name, shape in shapes.items()}
    save_file(tensors, path / "model.safetensors")
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate([*alphabet, "ll"])}, [("l", "l")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(path / "tokenizer.json"))
    return path


@pytest.fixture
def hub(quern, tmp_path):
    with MockHub() as hub:
        quern.environment = hub.environment(tmp_path / "home")
        yield hub


def types(quern, name, **options):
    return {tensor["type"] for tensor in json.loads(quern("inspect", name, "--json", **options))["tensors"]}


def test_a_folder_by_any_of_its_names(quern, folder):
    expected = quern("run", folder, *GREEDY)
    assert expected
    for name in [".", "model.safetensors", "config.json", f"../{folder.name}/", folder / "config.json"]:
        assert quern("run", name, *GREEDY, cwd=folder) == expected


def test_a_folder_with_only_a_tokenizer_can_tokenize(quern, folder, tmp_path):
    shutil.copy(folder / "tokenizer.json", tmp_path)
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode("Hello").ids
    assert json.loads(quern("tokenize", tmp_path, "-p", "Hello")) == expected
    assert "config.json" in quern.error("run", tmp_path, "-p", "Hello")


def test_converting_gives_what_quantising_on_load_gives(quern, folder, tmp_path):
    target = tmp_path / "out.gguf"
    assert quern("convert", folder, "-o", target, "--type", "q4_k_m") == ""
    assert quern("run", target, *GREEDY) == quern("run", f"{folder}:Q4_K_M", *GREEDY)
    reader = gguf.GGUFReader(target)
    assert (
        "Q4_K" in {tensor.tensor_type.name for tensor in reader.tensors} == types(quern, f"{folder}:q4_k_m")
    )
    assert len(reader.fields["tokenizer.ggml.tokens"].contents()) == 264

    quern("convert", f"{folder}:Q4_0", "-o", tmp_path / "again.gguf", "--type", "Q4_K_M")
    assert (tmp_path / "again.gguf").read_bytes() == target.read_bytes()


def test_converting_a_folder_without_a_tokenizer_warns(quern, folder, tmp_path):
    bare = shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer.json"))
    assert "no tokenizer.json" in quern.run("convert", bare, "-o", tmp_path / "out.gguf")[1]
    assert types(quern, tmp_path / "out.gguf") == {"F32"}
    assert "copy the tokenizer's files" in quern.error("run", bare, "-p", "Hello")


@pytest.mark.parametrize(
    "name", ["models/x.gguf", "models/x.gguf:Q4_0", "a/model.safetensors", "./a/b", "/a/b", "x"]
)
def test_a_missing_path_never_reaches_the_network(quern, hub, tmp_path, name):
    assert f'"{name}"' in quern.error("inspect", name, cwd=tmp_path)
    assert not hub.requests


def test_a_path_that_cannot_be_followed_says_why(quern, tmp_path):
    (tmp_path / "loop.gguf").symlink_to("loop.gguf")
    assert "symbolic links" in quern.error("inspect", tmp_path / "loop.gguf")


def test_what_is_on_disk_wins(quern, hub, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "owner/name")
    assert types(quern, "owner/name", cwd=tmp_path) == {"F32"}
    assert types(quern, "owner/name:Q8_0", cwd=tmp_path) == {"F32", "Q8_0"}
    assert "Q4_K_M" in quern.error("inspect", "owner/name:Q9", cwd=tmp_path)
    assert not hub.requests


def test_a_quant_picks_the_hubs_file(quern, hub, model, tmp_path):
    other = write_scripted(tmp_path / "other.gguf", weights=False)
    hub.publish("owner/name-GGUF", {"name-Q4_K_M.gguf": model, "name-Q8_0.gguf": other})
    assert quern("run", "-hf", "owner/name-GGUF:Q4_K_M", "-p", "?") == "Yes€!"
    assert hub.downloads() == ["name-Q4_K_M.gguf"]

    hub.requests.clear()
    quern.environment["HF_HUB_OFFLINE"] = "1"
    assert quern("run", "owner/name-GGUF:Q4_K_M", "-p", "?") == "Yes€!"
    assert not hub.requests


def test_a_quant_is_made_on_load_where_the_hub_has_safetensors(quern, hub, folder):
    hub.publish("owner/name", {file.name: file for file in folder.iterdir()})
    assert "Q4_K" in types(quern, "owner/name:Q4_K_M")
    assert quern("run", "owner/name:Q4_K_M", *GREEDY) == quern("run", f"{folder}:Q4_K_M", *GREEDY)
    assert quern("run", "owner/name", *GREEDY) == quern("run", folder, *GREEDY)
    assert "Q4_K_M" in quern.error("inspect", "owner/name:Q9")
    assert "owner/absent" in quern.error("inspect", "owner/absent")


def test_ctrl_c_cancels_a_download_which_later_resumes(quern, hub, model, tmp_path):
    hub.publish("owner/name", {"name-F32.gguf": model})
    started, release = threading.Event(), threading.Event()

    def stall(request, reply):
        if request.at_storage and not started.is_set():
            reply.stop_after, reply.hold = 100_000, release
            started.set()

    hub.tamper = stall
    process = quern.start("convert", "owner/name", "-o", tmp_path / "out.gguf")
    assert started.wait(60)
    process.send_signal(signal.SIGINT)
    assert "cancelled" in quern.finish(process, status=1)[1]
    release.set()
    assert os.listdir(tmp_path) == ["home"] and not list(tmp_path.rglob("*.gguf"))
    assert quern("run", "owner/name", "-p", "?") == "Yes€!"


def test_mistakes_show_before_anything_is_downloaded(quern, hub, folder, tmp_path):
    hub.publish("owner/name", {file.name: file for file in folder.iterdir()})
    assert "Q4_K_M" in quern.error("run", "owner/name:Q9", "-p", "x")
    assert "Q4_K_M" in quern.error("convert", "owner/name", "-o", tmp_path / "x", "--type", "q9", status=2)
    assert "abacus" in quern.error("run", "owner/name", "-p", "x", "--device", "abacus")
    assert not hub.downloads()


def test_tokenize_fetches_no_weights_and_keeps_the_cached_ones_in_use(quern, hub, folder):
    files = {file.name: file for file in folder.iterdir()}
    hub.publish("owner/name", files)
    ids = quern("tokenize", folder, "-p", "Hello")
    offline = quern.environment | {"HF_HUB_OFFLINE": "1"}
    assert quern("tokenize", "owner/name", "-p", "Hello") == ids
    assert quern("tokenize", "owner/name", "-p", "Hello", env=offline) == ids
    assert sorted(hub.downloads()) == ["config.json", "tokenizer.json"]

    reply = quern("run", "owner/name", *GREEDY)
    hub.publish("owner/name", files | {"README.md": b"new"})
    assert quern("tokenize", "owner/name", "-p", "Hello") == ids
    assert quern("run", "owner/name", *GREEDY, env=offline) == reply


def test_a_model_that_cannot_run_is_not_converted(quern, folder, tmp_path):
    broken = shutil.copytree(folder, tmp_path / "broken")
    tensors = load_file(folder / "model.safetensors")
    del tensors["model.layers.0.mlp.up_proj.weight"]
    save_file(tensors, broken / "model.safetensors")
    assert "ffn_up.weight is missing" in quern.error("convert", broken, "-o", tmp_path / "out.gguf")
    assert os.listdir(tmp_path) == ["broken"]
    quern("convert", write_scripted(tmp_path / "vocabulary.gguf", weights=False), "-o", tmp_path / "out.gguf")


@pytest.mark.parametrize(
    "line", ["run -p x", "perplexity -p x", "logits -p x -o o", "convert -o o --type q4_0"]
)
def test_an_unknown_architecture_is_named_before_its_tokenizer(quern, tmp_path, line):
    writer = gguf.GGUFWriter(tmp_path / "new.gguf", "novel")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("unheard-of")
    writer.add_token_list(["a"])
    writer.add_tensor("token_embd.weight", np.ones((1, 32), "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert "its architecture is novel" in quern.error(*line.split(), "new.gguf", cwd=tmp_path)
    assert "unheard-of" in quern.error("tokenize", "new.gguf", "-p", "x", cwd=tmp_path)


def test_only_the_folders_own_weights_stand_for_it(quern, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shard = shutil.copy(copy / "model.safetensors", copy / "part.safetensors")
    weight_map = dict.fromkeys(load_file(shard), shard.name)
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    for line in ["run -p x", "tokenize -p x", "convert -o out.gguf"]:
        assert "part.safetensors is neither" in quern.error(*line.split(), shard, cwd=tmp_path)
    (copy / "model.safetensors").rename(copy / "finetuned.safetensors")
    assert "is neither" in quern.error("run", copy / "finetuned.safetensors", *GREEDY)
    for name in [shard, copy / "model.safetensors.index.json"]:
        assert quern("run", name, *GREEDY) == quern("run", folder, *GREEDY)


def test_inspect_shows_safetensors_that_are_no_model_under_their_own_names(quern, tmp_path):
    def shapes(name):
        return {
            tensor["name"]: tensor["shape"]
            for tensor in json.loads(quern("inspect", name, "--json"))["tensors"]
        }

    expected = {"n" * 80: [2, 3], "scalar": []}
    for name in ["lone.safetensors", "model.safetensors"]:
        save_file({key: np.ones(shape, "f4") for key, shape in expected.items()}, tmp_path / name)
        assert shapes(tmp_path / name) == expected
    (tmp_path / "config.json").write_text('{"model_type": "novel"}')
    assert shapes(tmp_path) == expected
    assert "novel" in quern.error("run", tmp_path, "-p", "x")


def test_convert_writes_to_a_pipe(quern, model, tmp_path):
    quern("convert", model, "-o", tmp_path / "m.gguf")
    process = quern.start("convert", model, "-o", "/dev/stdout")
    assert process.stdout.read() == (tmp_path / "m.gguf").read_bytes()
    assert "wrote /dev/stdout\n" in quern.finish(process)[1]


@pytest.mark.parametrize("ending", ["", "/", ":q8_0", "/:q8_0"])
def test_a_local_model_is_shown_without_its_parents(quern, folder, ending):
    row = quern("bench", f"{folder}{ending}", "-p", 1, "-n", 0, "-r", 1).splitlines()[-1]
    assert row.split("|")[1].strip() == folder.name + ending.lstrip("/")


def test_convert_never_replaces_its_input(quern, folder, model, tmp_path):
    shutil.copytree(folder, tmp_path / "f")
    shutil.copy(model, tmp_path / "m.gguf")
    (tmp_path / "link.gguf").symlink_to("m.gguf")
    pairs = [
        ("m.gguf", "./m.gguf"),
        ("link.gguf", "m.gguf"),
        ("f", "f/model.safetensors"),
        ("f", "f/config.json"),
    ]
    for source, target in pairs:
        before = (tmp_path / target).read_bytes()
        assert "own files" in quern.error("convert", f"{source}:Q8_0", "-o", target, cwd=tmp_path, status=2)
        assert (tmp_path / target).read_bytes() == before
    for _ in range(2):
        quern("convert", "f", "-o", "f/model.gguf", cwd=tmp_path)
