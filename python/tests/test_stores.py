"""Reading and writing through a real S3 server. What comes from it is held to what the same files give from disk."""

import gzip
import hashlib
import hmac
import io
import itertools
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode

import numpy as np
import paceline
import pytest
import s3_server
from conftest import ROOT, absent, command, need, trips

pa, pq, feather = need("pyarrow"), need("pyarrow.parquet"), need("pyarrow.feather")
FEW = ("--target", "fare", "--trees", "3")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server.minio(s3_server.minio_program() or absent("MinIO"), tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture(autouse=True)
def relay(server, monkeypatch, tmp_path):
    """Every test reaches the server through this, with its keys and no others."""
    for name in set(os.environ) - set(s3_server.without_clouds()):
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    with s3_server.serving(s3_server.Relay(server.port)) as relay:
        for name, value in server.settings(relay.server_port).items():
            monkeypatch.setenv(name, value)
        yield relay


class Bucket:
    """A new bucket, and a folder `copy` that holds the same files."""

    def __init__(self, server, folder):
        self.name, self.files, self.copy = f"b{uuid.uuid4().hex}", server.files(), folder / "copy"
        self.url = f"s3://{self.name}"
        self.files.create_dir(self.name)

    def put(self, key, contents, **options):
        if not isinstance(contents, bytes):
            pq.write_table(pa.table(contents), sink := io.BytesIO(), **options)
            contents = sink.getvalue()
        (self.copy / key).parent.mkdir(parents=True, exist_ok=True)
        (self.copy / key).write_bytes(contents)
        with self.files.open_output_stream(f"{self.name}/{key}", compression=None) as out:
            out.write(contents)
        return f"{self.url}/{key}"

    def get(self, key):
        with self.files.open_input_stream(f"{self.name}/{key}", compression=None) as stream:
            return stream.read()

    def keys(self):
        found = self.files.get_file_info(need("pyarrow.fs").FileSelector(self.name, recursive=True))
        return sorted(info.path.partition("/")[2] for info in found if info.is_file)


@pytest.fixture
def bucket(server, tmp_path):
    return Bucket(server, tmp_path)


def model(data, **options):
    return paceline.train(data, "fare", trees=3, **options).to_bytes()


def run(*words):
    """`train` saves its model here, unless it is told where."""
    return command(*words, *(("--out", "saved.json") if words[0] == "train" and "--out" not in words else ()))


def succeeds(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def fails(*words, status=1):
    done = run(*words)
    assert done.returncode == status and len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def as_csv(columns):
    need("pyarrow.csv").write_csv(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def wide(rows=30_000):
    random = np.random.default_rng(2)
    numbers = {f"x_{index}": random.normal(size=rows) for index in range(12)}
    texts = {f"note_{index}": [f"n{code}" for code in random.integers(0, 40, rows)] for index in range(12)}
    start = [f"2024-03-{day:02} 10:00:00" for day in random.integers(1, 29, rows)]
    return {"id": np.arange(rows), **numbers, **texts, "start": start, "fare": numbers["x_1"] * 3}


def test_folders_and_globs_mean_what_they_do_on_disk(bucket):
    for seed, key in enumerate(["y=1/a.parquet", "y=1/b c+é%41.parquet", "y=1.5/000000_0", "y=10/deep/a.parquet"]):
        bucket.put(f"trips/{key}", trips(400, seed))
    bucket.put("trips/y=2/a.csv.gz", gzip.compress(as_csv(trips(20_000, 9))))
    for key in ["trips/_SUCCESS", "trips/y=1/empty.parquet"]:
        bucket.put(key, b"")
    for key in ["trips/_temporary/a.parquet", "trips/.a.parquet", "trips-old/a.parquet", "trips/notes.md"]:
        bucket.put(key, b"not a table")
    bucket.files.create_dir(f"{bucket.name}/trips/y=1")
    paths = ["trips", "trips/", "trips/y=?", "trips/y=1/[ab]*", "trips/**/a.parquet", "tr*s/*/*.gz", "trips/*/"]
    with pytest.warns(paceline.PacelineWarning):
        models = [[model(f"{root}/{path}") for root in (bucket.url, bucket.copy)] for path in paths]
    assert all(remote == local for remote, local in models) and len({local for _, local in models}) >= 5
    assert "no Parquet or CSV file" in fails("train", f"{bucket.url}/trips/*.pq", *FEW)
    assert "no such object" in fails("train", f"{bucket.url}/trip", *FEW)
    assert "no such bucket" in fails("train", f"{bucket.url}x/trips", *FEW)
    assert "named twice" in fails("train", f"{bucket.url}/trips/y=1", f"{bucket.url}/trips/y=1/a.*", *FEW, status=2)


def test_a_listing_goes_past_a_thousand_objects(bucket, relay):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: bucket.put(f"many/{n:04}.csv", f"n,fare\n{n},{n % 7}\n".encode()), range(1030)))
    trained = paceline.train(f"{bucket.url}/many", "fare", trees=3)
    assert trained.to_bytes() == model(bucket.copy / "many") and trained.summary.rows == 1030
    assert any("continuation-token" in request.path for request in relay.requests)
    assert len(relay.requests) < 1030 + 20


def test_a_delta_log_is_followed_and_never_missed(bucket, relay):
    for seed, name in enumerate(["old", "new"]):
        bucket.put(f"t/{name}.parquet", trips(300, seed))
    commits = [
        [{"add": {"path": "old.parquet"}}],
        [{"remove": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}],
    ]
    for version, actions in enumerate(commits):
        bucket.put(f"t/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)).encode())
    assert model(f"{bucket.url}/t") == model(f"{bucket.url}/t/*.parquet") == model(bucket.copy / "t/new.parquet")
    relay.before = lambda request: setattr(request, "sent_share", -1 if "_delta_log" in request.path else 1)
    assert "connection failed" in fails("train", f"{bucket.url}/t/*.parquet", *FEW)


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
def test_only_the_used_columns_are_fetched_and_each_byte_once(bucket, relay):
    url, path = bucket.put("wide.parquet", wide(), row_group_size=8000), bucket.copy / "wide.parquet"
    columns = s3_server.chunks(path)

    def fetched():
        spans = relay.spans("wide.parquet")
        relay.requests.clear()
        assert s3_server.overlap(spans, spans) == sum(map(len, spans))
        return {name for name, own in columns.items() if s3_server.overlap(own, spans)}

    named = {"features": ["x_1", "note_10", "start_day", "long"], "derive": "long = length(note_2)"}
    named |= {"where": "note_3 <> 'n1'", "group": "note_4"}
    trained = paceline.train(url, "fare", trees=3, **named)
    assert trained.to_bytes() == model(path, **named)
    used = {"x_1", "note_10", "start", "note_2"}
    assert fetched() == used | {"fare", "note_3", "note_4"}
    trained.save("model.json")
    kept = ("--keep", "note_5")
    assert command("predict", "model.json", url, *kept).stdout == command("predict", "model.json", path, *kept).stdout
    assert fetched() == used | {"note_5"}
    succeeds("eval", "model.json", url, "--where", "note_6 = 'n2'")
    assert fetched() == used | {"fare", "note_6"}
    dropped = ["id", "x_4", "note_1", "note_7"]
    assert model(url, drop=dropped) == model(path, drop=dropped)
    assert fetched() == set(columns) - set(dropped)


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
def test_only_the_used_columns_of_a_feather_file_are_fetched(bucket, relay):
    feather.write_feather(pa.table(wide()), sink := io.BytesIO(), chunksize=8000, compression="uncompressed")
    url = bucket.put("wide.feather", sink.getvalue())
    assert model(url, features=["x_1", "x_2"]) == model(wide(), features=["x_1", "x_2"])
    assert 3 * 8 * 30_000 < sum(map(len, relay.spans("wide.feather"))) < 3 * 8 * 30_000 + 20_000


def test_an_unused_column_still_settles_a_doubtful_number(bucket):
    bucket.put("t/a.parquet", {"size": ["1.234", "2.500"] * 50, "other": ["0,5", "1,25"] * 50, "fare": [1.0, 2.0] * 50})
    bucket.put("t/b.parquet", {"size": [3000.0] * 50, "fare": [3.0] * 50})
    assert model(f"{bucket.url}/t", features=["size"]) == model(bucket.copy / "t", features=["size"])


def test_ranges_are_fetched_side_by_side(bucket, relay):
    url = bucket.put("wide.parquet", wide(), row_group_size=4000)
    chunks, together, arrivals = s3_server.chunks(bucket.copy / "wide.parquet"), threading.Barrier(8), itertools.count()
    starts = {f"bytes={own.start}-{own.stop - 1}" for own in chunks["x_5"]}

    def wait_for_the_others(request):
        if request.headers.get("range") in starts:
            together.wait(timeout=50)
            next(arrivals)

    relay.before = wait_for_the_others
    model(url, features=["x_5"], threads=1)
    assert next(arrivals) == 8


@pytest.mark.parametrize("name", ["trips.parquet", "trips.csv.gz"])
def test_dropped_connections_are_resumed(bucket, relay, name):
    rows = trips(20_000)
    url, seen = bucket.put(name, gzip.compress(as_csv(rows)) if "csv" in name else rows), set()
    shares = itertools.cycle([0.5, -1])

    def drop_once(request):
        end = request.headers.get("range", "").partition("-")[2]
        request.sent_share = 1 if (request.method, end) in seen else next(shares)
        seen.add((request.method, end))

    relay.before = drop_once
    assert model(url) == model(bucket.copy / name)
    assert {0.5, -1} <= {request.sent_share for request in relay.requests}


def is_for_rows(request, path):
    """Whether it asks for some of the column `miles`, which only the later passes read."""
    found = re.match(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))
    return found and s3_server.overlap([range(int(found[1]), int(found[2]))], s3_server.chunks(path)["miles"]) > 0


def test_a_connection_that_stays_down_is_not_taken_for_damage(bucket, relay):
    url, path = bucket.put("trips.parquet", trips(20_000)), bucket.copy / "trips.parquet"
    relay.before = lambda request: setattr(request, "sent_share", 0.01 if is_for_rows(request, path) else 1)
    said = fails("train", url, *FEW, "--out", "model.json")
    assert f"cannot read {url}: the connection failed" in said and not os.path.exists("model.json")


@pytest.mark.parametrize("change", ["same length", "shorter", "deleted"])
def test_an_object_that_is_replaced_in_mid_run_is_an_error(bucket, relay, change, tmp_path):
    rows, plain = trips(20_000), {"compression": None, "use_dictionary": False}
    url, once = bucket.put("trips.parquet", rows, **plain), threading.Lock()
    first = shutil.copy(bucket.copy / "trips.parquet", tmp_path / "first.parquet")

    def replace(request):
        if is_for_rows(request, first) and once.acquire(blocking=False):
            if change == "deleted":
                return bucket.files.delete_file(f"{bucket.name}/trips.parquet")
            bucket.put("trips.parquet", rows | {"miles": rows["miles"] + 1} if "same" in change else trips(9), **plain)

    relay.before = replace
    assert "changed while it was being read" in fails("train", url, *FEW, "--out", "model.json")
    assert not os.path.exists("model.json")
    assert (os.path.getsize(first) == os.path.getsize(bucket.copy / "trips.parquet")) == (change != "shorter")


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("AWS_SECRET_ACCESS_KEY", "a-wrong-secret", "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "AWRONGKEY", "InvalidAccessKeyId"),
        ("AWS_SESSION_TOKEN", "a-wrong-token", "InvalidTokenId"),
        ("AWS_ACCESS_KEY_ID", "a-pasted\nkey", "stray characters"),
    ],
)
def test_a_wrong_key_is_named_and_not_shown(bucket, server, monkeypatch, name, value, code):
    url = bucket.put("trips.parquet", trips(100))
    monkeypatch.setenv(name, value)
    reading = fails("train", url, *FEW)
    writing = fails("train", bucket.copy, *FEW, "--out", f"{bucket.url}/model.json")
    for said in (reading, writing):
        assert code in said and not any(secret in said for secret in (*value.split(), server.key, server.secret))
    assert "cannot read" in reading and "cannot write" in writing and bucket.keys() == ["trips.parquet"]


def test_models_predictions_and_checkpoints_are_written_there(bucket, tmp_path):
    url, out = bucket.put("data/trips.parquet", trips()), f"{bucket.url}/out"
    saving = ("--checkpoint", f"{out}/checkpoint.json", "--trace", f"{out}/trace.json", "--report", f"{out}/page.html")
    succeeds("train", url, *FEW, "--out", f"{out}/model.json", *saving)
    assert bucket.get("out/model.json") == model(bucket.copy / "data")
    assert "no checkpoint" not in succeeds("train", url, *FEW, "--checkpoint", f"{out}/checkpoint.json", "--resume")
    loaded = paceline.load(f"{out}/model.json")
    succeeds("predict", f"{out}/model.json", url, "--out", f"{out}/rows.parquet")
    written = pq.read_table(pa.BufferReader(bucket.get("out/rows.parquet")))
    np.testing.assert_array_equal(written["prediction"], loaded.predict(trips()))
    loaded.save(f"{out}/model.json")
    loaded.export(f"{out}/x.onnx", "onnx")
    loaded.export(tmp_path / "x.onnx", "onnx")
    assert bucket.get("out/x.onnx") == (tmp_path / "x.onnx").read_bytes() and len(bucket.keys()) == 8

    other, before = bucket.put("data/more.parquet", trips(50)), bucket.get("out/model.json")
    predict = ("predict", f"{out}/model.json")
    assert "is a table" in fails("train", url, *FEW, "--out", other, status=2)
    assert "would replace data" in fails(*predict, url, "--out", other, status=2)
    assert "named twice" in fails(*predict, f"{bucket.url}/data", "--out", other, status=2)
    assert "names a folder" in fails("train", url, *FEW, "--out", f"{out}/", status=2)
    assert "must be local" in fails("train", url, *FEW, "--tune", 2, "--tune-journal", f"{out}/j.jsonl", status=2)
    assert bucket.get("data/more.parquet") == (bucket.copy / "data/more.parquet").read_bytes()
    assert bucket.get("out/model.json") == before


def test_a_large_output_goes_in_parts_and_one_that_fails_is_kept(bucket, relay, monkeypatch, tmp_path):
    pq.write_table(pa.table(trips(3000) | {"note": [os.urandom(3000).hex() for _ in range(3000)]}), "trips.parquet")
    paceline.train("trips.parquet", "fare", trees=3, drop=["note"]).save("model.json")
    words = ("predict", "model.json", "trips.parquet", "--keep", "note", "--out")
    succeeds(*words, "rows.csv")
    succeeds(*words, f"{bucket.url}/rows.csv")
    assert bucket.get("rows.csv") == (tmp_path / "rows.csv").read_bytes()
    assert sum("partNumber" in request.path for request in relay.requests) == 3

    bucket.put("rows.csv", b"prediction\n1\n")
    relay.before = lambda request: "partNumber=2" in request.path and request.headers.update(authorization="spoiled")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    kept = fails(*words, f"{bucket.url}/rows.csv").strip().partition("its contents are kept in ")[2]
    assert (tmp_path / kept).read_bytes() == (tmp_path / "rows.csv").read_bytes()
    assert bucket.get("rows.csv") == b"prediction\n1\n"
    # A part that was already on its way may arrive after the upload is abandoned.
    spoiled = max(at for at, request in enumerate(relay.requests) if "partNumber=2" in request.path)
    assert "DELETE" in [request.method for request in relay.requests[spoiled:]]


def signed(server, port, path):
    """A URL that is signed by version 4 of Amazon's scheme, and its signature."""
    now, host = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), f"127.0.0.1:{port}"
    scope = f"{now[:8]}/us-east-1/s3/aws4_request"
    fields = {"Algorithm": "AWS4-HMAC-SHA256", "Credential": f"{server.key}/{scope}", "Date": now, "Expires": 3600}
    query = urlencode({f"X-Amz-{name}": value for name, value in (fields | {"SignedHeaders": "host"}).items()})
    request = f"GET\n{quote(path)}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD"
    key = f"AWS4{server.secret}".encode()
    for text in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}",
    ]:
        key = hmac.digest(key, text.encode(), "sha256")
    return f"http://{host}{quote(path)}?{query}&X-Amz-Signature={key.hex()}", key.hex()


def test_nothing_holds_a_signed_query_or_a_key(bucket, server, relay, tmp_path):
    secrets, said = [server.key, server.secret, "X-Amz", "hunter2"], ""

    def url(key, contents):
        bucket.put(key, contents)
        address, signature = signed(server, relay.server_port, f"/{bucket.name}/{key}")
        secrets.append(signature)
        return address

    os.mkdir("out")
    data, text = url("trips.parquet", trips(20_000)), url("a.csv", b"title\n\n" + as_csv(trips(50)))
    saving = ("--checkpoint", "out/checkpoint.json", "--trace", "out/trace.json", "--report", "out/train.html")
    said += succeeds("train", data, "--valid", text, *FEW, "--out", "out/model.json", "--json", *saving)
    assert "a.csv: passed over 1 line" in said and model(data) == model(bucket.copy / "trips.parquet")
    stored, trace = (url(name, (tmp_path / "out" / name).read_bytes()) for name in ("model.json", "trace.json"))
    graph = url("lawn.bif", (ROOT / "samples/lawn.bif").read_bytes())
    times = url("times.csv", b"workers,seconds\n1,8\n2,4.4\n4,2.6\n8,1.7\n")
    said += succeeds("train", data, *FEW, "--continue-from", stored, "--out", "out/more.json", "--checkpoint", "out/c")
    said += succeeds("eval", stored, data, "--report", "out/eval.html", "--json")
    said += succeeds("explain", stored, "--report", "out/explain.html")
    said += succeeds("infer", graph, "--report", "out/infer.html")
    said += succeeds("compare", trace, "out/trace.json", "--report", "out/compare.html", "--json")
    said += succeeds("scale", "--from", times, "--report", "out/scale.html", "--json")
    said += fails("train", data[:-1], *FEW) + fails("predict", data, data) + fails("train", stored, *FEW)
    said += fails("train", data, data, *FEW, status=2) + fails("train", data, *FEW, "--out", stored, status=2)
    said += fails("train", data.replace("//", "//me:hunter2@"), *FEW, status=2)
    said += fails("train", f"s3://{server.key}:{server.secret}@{bucket.name}/a.csv", *FEW, status=2)
    said += command("infer", graph, graph).stderr
    with pytest.raises(paceline.FileError, match="HTTP 403") as raised:
        paceline.load(stored[:-1])
    said += repr(raised.value) + "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert [secret for secret in secrets if secret in said] == []


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Unmeasured(BaseHTTPRequestHandler):
    """Sends a file in chunks with no stated length, and under `/cut` leaves off the last."""

    protocol_version, log_message = "HTTP/1.1", Quiet.log_message

    def do_GET(self):
        body = as_csv(trips(100))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(body), body, b"" if "cut" in self.path else b"0\r\n\r\n"))


def test_a_web_server_without_ranges_is_read_whole(tmp_path):
    (tmp_path / "a.csv").write_bytes(as_csv(trips(100)))
    with s3_server.serving(ThreadingHTTPServer(("127.0.0.1", 0), Unmeasured)) as web:
        assert model(f"http://127.0.0.1:{web.server_port}/export?id=1") == model("a.csv")
        assert "connection failed" in fails("train", f"http://127.0.0.1:{web.server_port}/cut.csv", *FEW)


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    openssl = [shutil.which("openssl") or absent("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test"]
    openssl += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
    openssl += ["-addext", "basicConstraints=critical,CA:FALSE"]
    for name in ("own", "other"):
        subprocess.run([*openssl, "-keyout", f"{name}.key", "-out", f"{name}.pem"], check=True, capture_output=True)
    pq.write_table(pa.table(trips()), "a.parquet")
    web, tls = (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    tls.load_cert_chain("own.pem", "own.key")
    web.socket, url = tls.wrap_socket(web.socket, server_side=True), f"https://127.0.0.1:{web.server_port}"
    with s3_server.serving(web):
        monkeypatch.setenv("SSL_CERT_FILE", "own.pem")
        assert model(f"{url}/a.parquet") == model("a.parquet")
        assert "HTTP 404" in fails("train", f"{url}/b.parquet", *FEW)
        monkeypatch.setenv("SSL_CERT_FILE", "other.pem")
        assert "certificate" in fails("train", f"{url}/a.parquet", *FEW)


def shards(bucket):
    for seed in range(4):
        bucket.put(f"trips/{seed}.parquet", trips(10_000, seed))
    return f"{bucket.url}/trips"


def times_fetched(bucket, relay, column):
    """The most that a column of any shard was."""
    own = {path.name: s3_server.chunks(path)[column] for path in (bucket.copy / "trips").iterdir()}
    return max(s3_server.overlap(relay.spans(name), spans) / sum(map(len, spans)) for name, spans in own.items())


def test_mpi_ranks_fetch_their_own_shares(bucket, relay):
    program = os.environ.get("PACELINE_MPI") or absent("PACELINE_MPI, the command with the features mpi and stores,")
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-np", "2", program]
    mpirun[3:3] = ["--mca", "oob_tcp_if_include", "lo"]
    words = ["train", shards(bucket), *FEW, "--threads", "1", "--out", f"{bucket.url}/model.json"]
    done = subprocess.run(mpirun + words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert bucket.get("model.json") == model(bucket.copy / "trips") and times_fetched(bucket, relay, "miles") == 1


def test_dask_workers_fetch_their_own_shares(bucket, relay):
    distributed, on_dask = need("distributed"), need("paceline.dask")
    url, checkpoint = shards(bucket), f"{bucket.url}/checkpoint.json"
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**cluster) as workers, distributed.Client(workers) as client:
        trained = on_dask.train(client, url, "fare", trees=3, checkpoint=checkpoint)
        assert trained.to_bytes() == model(bucket.copy / "trips") and times_fetched(bucket, relay, "miles") == 1
        relay.requests.clear()
        predictions = on_dask.predict(client, trained, url).compute()
        assert times_fetched(bucket, relay, "miles") == 1
        resumed = on_dask.train(client, url, "fare", trees=3, checkpoint=checkpoint, resume=True)
    np.testing.assert_array_equal(predictions, trained.predict(bucket.copy / "trips"))
    assert resumed.to_bytes() == trained.to_bytes() and "checkpoint.json" in bucket.keys()
