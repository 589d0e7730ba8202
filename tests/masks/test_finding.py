"""What is masked, and what is left. In each case, S3CRET stands for the secret."""

import shlex
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oomph.masks import mask, mask_text, secret_lines

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
COMMIT = "693a6ee4b1c0d9f2a7e35c8b6d4f1a2e9c7b5d30"


@pytest.mark.parametrize("secret", ["x", "hunter", "p@ss/w0rd+=", RANDOM])
@pytest.mark.parametrize(
    "command",
    [
        "python t.py --hf_token=S3CRET --lr 1",
        "python t.py --token S3CRET --lr 1",
        "python t.py --hub-token S3CRET",
        "python t.py -password S3CRET",
        "python t.py --logger.apiKey S3CRET",
        "python t.py --wandb_key S3CRET",
        "python t.py wandb.api_key=S3CRET lr=1",
        "python t.py ++db.password=S3CRET",
        "env HF_TOKEN=S3CRET PGPASSWORD=S3CRET DB_PASS=S3CRET AWS_SECRET_ACCESS_KEY=S3CRET python t.py",
        "bash -c 'HF_TOKEN=S3CRET python t.py --token S3CRET && echo done'",
        "bash -lc 'export WANDB_API_KEY=S3CRET; python t.py'",
        """bash -c "python t.py --token 'S3CRET' --lr 1" """,
        "python t.py --db postgresql://me:S3CRET@db.invalid:5432/runs",
        "python t.py --cache=redis://:S3CRET@db.invalid",
        "python t.py --url 'https://a.invalid/x?page=2&access_token=S3CRET&n=1'",
        """python t.py --config '{"api_key": "S3CRET", "lr": 1}'""",
        "curl -H 'Authorization: Bearer S3CRET' https://a.invalid",
        "curl -u me:S3CRET https://a.invalid",
        "bash -c 'mysql -u me -pS3CRET runs'",
        "python t.py --db-pw S3CRET --pw_kernel 3",
        "python t.py --db 'me:S3CRET@tcp(db.invalid)/runs'",
        "python t.py --settings '<password>S3CRET</password>'",
        """python -c 'settings.get("db_password", "S3CRET")'""",
        "python t.py --db 'Server=a;Uid=me;Pwd=S3CRET'",
    ],
)
def test_a_command_loses_its_secret_and_nothing_else(command, secret):
    words = shlex.split(command.replace("S3CRET", secret))
    expected = shlex.split(command.replace("S3CRET", "***"))
    assert mask({"command": words})["command"] == expected
    assert shlex.split(mask({"command": shlex.join(words)})["command"]) == expected


@pytest.mark.parametrize("text", ["wandb login --relogin S3CRET", 'key = settings.get("api_key", "S3CRET")'])
def test_a_random_key_some_way_from_its_name_is_masked(text):
    assert mask_text(text.replace("S3CRET", COMMIT)) == text.replace("S3CRET", "***")


def test_a_value_with_spaces_is_masked_whole():
    words = ["t.py", "--password", "two words", "--db-password=three more words"]
    assert mask({"command": words})["command"] == ["t.py", "--password", "***", "--db-password=***"]


@pytest.mark.parametrize("secret", ["hunter2x", RANDOM])
@pytest.mark.parametrize(
    "text",
    [
        'WANDB_KEY = "S3CRET"',
        'token = os.getenv("HF_TOKEN") or "S3CRET"',
        'mail.login(sender, "S3CRET")',
        "model = load(name, token='S3CRET', revision=rev)",
        'model = load(name, use_auth_token="S3CRET")',
        'api_key: str = "S3CRET"',
        'api_key: Optional[str] = "S3CRET"',
        'API_KEY = (\n    "S3CRET"\n)',
        'os.environ["HF_TOKEN"] = "S3CRET"',
        'os.environ.setdefault("HF_TOKEN", "S3CRET")',
        'parser.add_argument("--token", type=str, default="S3CRET")',
        'if password == "S3CRET":',
        'get(url, auth=("me", "S3CRET"))',
        'get(url, headers={"Authorization": "Basic S3CRET"})',
        "> Authorization: Bearer S3CRET\n> Host: a",
        "X-Api-Key: S3CRET",
        "Cookie: S3CRET",
        "Command '['python', 't.py', '--token', 'S3CRET']' returned 1",
        "Namespace(lr=0.1, hf_token='S3CRET', n=1)",
        '{"log": "{\\"password\\": \\"S3CRET\\"}"}',
        "could not connect: host=db user=me password=S3CRET port=1",
        "  api_key: S3CRET  # mine\n  lr: 1",
        "aws_secret_access_key = S3CRET",
        "+ python t.py --token \\\n    S3CRET",
        "smtp://me@a.invalid:S3CRET@mail.invalid",
        'key = load(token="S3CRET',
    ],
)
def test_text_loses_its_secret_and_nothing_else(text, secret):
    assert mask_text(text.replace("S3CRET", secret)) == text.replace("S3CRET", "***")
    assert mask_text(text.replace("S3CRET", "***")) == text.replace("S3CRET", "***")


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            ("401 for S3CRET.", f"{start}{RANDOM}")
            for start in ("hf_", "ghp_", "github_pat_", "sk-", "sk-proj-", "AIza")
        ),
        ("as S3CRET,", "AKIA" + "A1" * 8),
        ("sent S3CRET twice", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ('wandb.login(key="S3CRET")', COMMIT),
        ('login("S3CRET")', RANDOM),
        ("wandb login S3CRET", COMMIT),
        ('HF_TOKEN_WRITE = "S3CRET"', RANDOM),
        ("git clone https://S3CRET@git.invalid/a", RANDOM),
        ("https://a.invalid/b?X-Amz-Signature=S3CRET&x=1", COMMIT),
        ("password: S3CRET", "hunter"),
    ],
)
def test_a_secret_is_known_by_its_look(text, secret):
    assert mask_text(text.replace("S3CRET", secret)) == text.replace("S3CRET", "***")


def test_every_line_of_a_private_key():
    lines = [
        'KEY = """',
        "-----BEGIN RSA PRIVATE KEY-----",
        RANDOM,
        RANDOM[::-1],
        "-----END RSA PRIVATE KEY-----",
        "n = 1",
    ]
    assert {2, 3} <= secret_lines(lines) <= {2, 3, 4}


@pytest.mark.parametrize(
    "command",
    [
        "python t.py --max_tokens 512 --max-new-tokens=64 --tokenizer bert-base-uncased tokenizer=gpt2 --lr 1",
        "python t.py --pad_token '<pad>' --eos_token=END --instance_token sks --pad_token_id 0",
        "python t.py --use_auth_token train.json --no-password data --token --lr 1",
        "python t.py --token_file tokens/a.txt --private-key ~/.ssh/id --credentials /etc/a.json",
        f"python t.py --revision {COMMIT} --sort_key length --key accuracy --cache_key {COMMIT} --passes 3",
        "bash -c 'python t.py --token $HF_TOKEN --password \"${PASS}\"'",
        "env PWD=/home/me TOKENIZERS_PARALLELISM=false python t.py",
        "run tcp://host:29500/a@b docker://image:tag@sha256:12 git@host:a/b.git ssh://git@host:22/a hf://a/b@main",
    ],
)
def test_an_innocent_command_is_left(command):
    words = shlex.split(command)
    assert mask({"command": words}) == {"command": words} and mask({"command": command}) == {"command": command}


@pytest.mark.parametrize(
    "text",
    [
        "key = jax.random.PRNGKey(0)",
        "key, subkey = jax.random.split(key)",
        'tokenizer = load("gpt2", pad_token="<pad>", unk_token="UNK", token=args.token)',
        "load(name, token=token, api_key=key, password=pw)",
        "    token=hf_token",
        'token = os.environ["HF_TOKEN"]',
        'token = os.getenv("HF_TOKEN", "")',
        'for name in ("HF_TOKEN", "WANDB_API_KEY"):',
        'columns = ["token", "label"]',
        'parser.add_argument("--token", "-t", help="your token")',
        "def f(token: str, password: Optional[str] = None, key: Array):",
        "    password: str",
        'password = input("Password: ") + end',
        'print("token:", token, "of", n)',
        'headers = {"Authorization": f"Bearer {token}", "password": pw}',
        'url = f"postgresql://{user}:{password}@{host}/db"',
        "self.cls_token = nn.Parameter(torch.zeros(1, 1, 768))",
        "token = logits.argmax(-1)",
        "token = word",
        "token = token if token is not None else api_key",
        "api(token=token).delete(name)",
        "class T5ForTokenClassification(T5PreTrainedModel):",
        "Pass --token for a login.",
        "token = 50256",
        'if token == "<s>":',
        'sorted(rows, key="layer1.conv2.weight")',
        "KeyError: 'encoder.layer.11.attention.self.key.weight'",
        'Missing key(s) in state_dict: "model.embed_tokens.weight"',
        "forward pass: 12ms, tokens: 4096, loss per token: 2.3456",
        "SyntaxError: Unexpected token: foo",
        "error: argument --token: expected one argument",
        "Invalid user token. The bearer authentication failed",
        f'File "/home/me/.cache/token/{COMMIT}/sk-learn-experiments-of-2024/hf_argparser.py", line 3',
    ],
)
def test_innocent_text_is_left(text):
    assert mask_text(text) == text


def test_a_known_secret_is_masked_where_it_stands_bare(monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", "from-the-env-1")
    monkeypatch.setattr(sys, "argv", ["t.py", "--token", "from-argv-2"])
    report = {"error": "bad from-the-env-1, from-argv-2, own-3-value", "command": ("t.py", "--secret=own-3-value")}
    assert mask(report) == {"error": "bad ***, ***, ***", "command": ("t.py", "--secret=***")}


def test_a_password_that_is_a_word_does_not_spoil_the_text():
    report = {"command": ["t.py", "--password", "activations"], "slug": "activations"}
    assert mask(report) == {"command": ["t.py", "--password", "***"], "slug": "activations"}


PIECES = [
    "token",
    "--password",
    "key",
    "=",
    ":",
    " ",
    "\n",
    '"',
    "'",
    "\\",
    "://",
    "@",
    "(",
    ",",
    "a",
    "é",
    "İ",
    RANDOM,
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_keeps_its_lines_and_loses_a_secret_after_it(text):
    masked = mask_text(f'{text}\n\n;\napi_key = "hunter2x"')
    assert masked.count("\n") == text.count("\n") + 3 and "hunter2x" not in masked


@pytest.mark.parametrize("flag", ["--wandb", "--gh-pat"])
def test_a_flag_that_may_take_a_key_loses_only_a_value_that_looks_like_one(flag):
    assert mask({"command": [flag, "0a1b" * 10, flag, "online"]})["command"] == [flag, "***", flag, "online"]
