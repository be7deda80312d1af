"""Synthetic secrets, as tools display them. None opens anything."""

import base64
import json
import random

_random = random.Random(0)
KEY = "q7Zr2mXv9TbK4wLp8NcY3hJd6FsA1gUe"
HEX = "9f3c1a7be04d4c58a6d2b71e5f80c3d9"
CHOSEN = "winterharbour20481"
PASSWORD = "Tr0ub$dor&3x!Qz"
PREFIXED = "sk-" + "proj-Vb7Nq2Lx9Rk4Tz6Hm1Wc8Yd3"
PEM_BODY = [*(base64.b64encode(_random.randbytes(48)).decode() for _ in range(6)), "Zk9xw3Q="]
PEM = ["-----BEGIN RSA " + "PRIVATE KEY-----", *PEM_BODY, "-----END RSA " + "PRIVATE KEY-----"]


def _lines(layout, lines=PEM):
    return "\n".join(layout.format(number, line) for number, line in enumerate(lines, 1))


PRIVATE_KEYS = {
    "plain": _lines("{1}"),
    "with an arrow": _lines("{0:6}→{1}"),
    "with a bar": _lines("{0:05}| {1}"),
    "by grep": _lines("deploy/Keys/production_2024/id_rsa.pem:{0}:{1}"),
    "by cat -n": _lines("{0:6}\t{1}"),
    "in a diff": _lines("+{1}"),
    "in a log": _lines("2026-03-01T10:00:0{0}Z web-1 | {1}"),
    "in source code": _lines('    "{1}\\n" +'),
    "in a comment": _lines("// {1}"),
    "coloured": _lines("\x1b[32m{0}\x1b[0m \x1b[1m{1}\x1b[0m"),
    "on one line": " ".join(PEM),
    "as a list": json.dumps(PEM, indent=2),
    "with escaped slashes": json.dumps("\n".join(PEM)).replace("/", "\\/"),
    "by head": _lines("{0:6}→{1}", PEM[:4]),
    "by tail": _lines("{0:6}→{1}", PEM[3:]),
    "encrypted": "\n".join([PEM[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B2C3D4E5F6071", "", *PEM[1:]]),
}

# Each has `@@` where the secret stands.
AROUND_A_KEY = [
    'os.environ["X_API_KEY"] = "@@"',
    'os.environ.setdefault("X_API_KEY", "@@")',
    'os.getenv("BILLING_TOKEN", "@@")',
    'api_key: str = "@@"',
    'api_key: Optional[str] = "@@"',
    'api_key: SecretStr = SecretStr("@@")',
    'const API_KEY: &str = "@@";',
    'var apiKey string = "@@"',
    'apiKey := "@@"',
    "const token = process.env.TOKEN || '@@';",
    'api_key    = "@@"',
    "api_key\t=\t@@",
    "'api_key' => '@@',",
    ":secret_key_base => '@@'",
    "- name: STRIPE_KEY\n  value: @@",
    '    12→        - name: API_TOKEN\n    13→          value: "@@"',
    "k8s/app.yaml:12:  - name: API_TOKEN\nk8s/app.yaml-13-    value: @@",
    '{"name": "X-Api-Key", "value": "@@"}',
    '<add key="ApiKey" value="@@" />',
    "<key>APIKey</key>\n  <string>@@</string>",
    "Authorization: Token @@",
    "> authorization: Bearer @@",
    "curl -H 'PRIVATE-TOKEN: @@' localhost",
    'headers = {"Authorization": "Token @@"}',
    "Cookie: theme=dark; sid=@@; lang=en",
    '{"token": "@@"}',
    '{"auths": {"registry.test": {"auth": "@@"}}}',
    "{&quot;token&quot;:&quot;@@&quot;}",
    "\x1b[36mAPI_KEY\x1b[0m=\x1b[33m@@\x1b[0m",
    "API_\x1b[01;31m\x1b[KKEY\x1b[m\x1b[K=@@",
    '\x1b[34;1m"token"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"@@"\x1b[0m',
    "ENV SERVICE_TOKEN @@",
    "aws configure set aws_secret_access_key @@",
    "deploy --token @@ --yes",
    "//registry.test/:_authToken=@@",
    "https://api.test/v1/items?key=@@&page=2",
    "AccountName=shop;AccountKey=@@;Suffix=test",
    "client-key-data: @@",
    "api_key: >-\n  @@",
    "| api_key | @@ |",
    "**API key:** `@@`",
    "Your API key is @@.",
    "ENV['TOKEN'] ||= '@@'",
    'api_key = """@@"""',
    'api_key: str = Field(default="@@")',
    "API_KEY=\\\n  @@",
    "- value: @@\n  name: API_KEY",
    '{"value":"@@","name":"API_KEY"}',
    "\x1b[38;2;1;2;3mtoken\x1b(B\x1b[m: @@",
]
AROUND_A_PASSWORD = [
    "DB_PASSWORD=@@",
    "export PGPASSWORD='@@' && psql",
    "  password: @@",
    "password = @@",
    "spring.datasource.password=@@",
    '{"user": "ann", "password": "@@"}',
    "connect(user='ann', passwd='@@')",
    "define('DB_PASSWORD', '@@');",
    "<password>@@</password>",
    '<Password encrypted="no">@@</Password>',
    "- name: DB_PASS\n  value: '@@'",
    "Server=db;User Id=sa;Pwd=@@;Encrypt=true",
    "postgres://app:@@@db.test:5432/shop",
    "machine git.test login ann password @@",
    "mysql -u root -p'@@' shop",
    "curl -u ann:@@ localhost",
    "CREATE USER ann WITH PASSWORD '@@';",
    "My password is @@",
    '"password":\n    "@@"',
    'variable "db_password" {\n  default = "@@"\n}',
    "<password>\n  @@\n</password>",
    "<password><![CDATA[@@]]></password>",
    'requests.get(url, auth=("ann", "@@"))',
]
AROUND_A_PREFIXED_KEY = [
    "\x1b[32m@@\x1b[0m",
    "\x1b[2K\x1b[1G@@",
    "[32m@@[0m",
    "^[[1m@@",
    "\\033[0;33m@@",
    "     7→@@",
    "-@@",
    "Bearer%20@@",
]

DISPLAYED = [
    *((text.replace("@@", secret, 1), secret) for text in AROUND_A_KEY for secret in (KEY, HEX, CHOSEN)),
    *((text.replace("@@", PASSWORD, 1), PASSWORD) for text in AROUND_A_PASSWORD),
    *((text.replace("@@", PREFIXED, 1), PREFIXED) for text in AROUND_A_PREFIXED_KEY),
    (f'key = "{KEY}"', KEY),
    (f"git clone https://{HEX}@git.test/shop", HEX),
    ("amqp://app:p@ss/w0rd#1@queue.test", "p@ss/w0rd#1"),
    (f'client-key-data: "{KEY * 20}{HEX}"', HEX),
    ("POSTGRES_PASSWORD: sunshine", "sunshine"),
    ('passphrase = "correct horse battery staple"', "correct horse battery staple"),
    ('{"password": "ab\\u0026cd\\u003c9Xk"}', "cd\\u003c9Xk"),
    ("password: 'pä$$wörd;1'", "pä$$wörd;1"),
]

ORDINARY = [
    "api_key = os.environ['OPENAI_API_KEY']",
    "api_key = settings.OPENAI_API_KEY",
    'api_key = "${OPENAI_API_KEY}"',
    'api_key = "your-api-key-here"',
    "connect(user=user, password=password)",
    "password = get_password(user2)",
    "password = self.password1",
    "def login(user: str, password: str) -> None:",
    '{"password": {"type": "string", "description": "The password of the user."}}',
    '{"password": "The password of the account."}',
    '{"prompt": "Enter password:", "hidden": true}',
    '"required": ["username", "password", "email"]',
    "The password is incorrect.",
    "password: ********",
    'user_pass = f"{username}:{password}"',
    "def sign(private_key: ed25519.Ed25519PrivateKey, token: RefreshTokenT):",
    "http://localhost:3000/users/ann@shop.test",
    "PWD=/home/ann/project2",
    "postgres://app:${DB_PASSWORD}@db.test/shop",
    f'{{"next_page_token": "{KEY}"}}',
    f'{{"idempotency_key": "{KEY}"}}',
    f'{{"session_id": "{HEX}", "key": "{HEX}"}}',
    '{"max_tokens": 100000000, "eos_token": "<|endoftext|>"}',
    "tests: 12 passed, pass=12 fail=0",
    'if line == "-----BEGIN RSA " "PRIVATE KEY-----": return load_pem_private_key(data)',
    "task-0a1b2c3d4e5f6a7b8c9d0e1f",
    "sk-learn-is-a-python-library",
    "call_Ab3dEf6hIj9kLm2nOp5qRs8t",
]
