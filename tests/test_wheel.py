import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import monai.bundle, octa_monai, octa_monai.bundle, octa_monai.cli

octa_monai.demo(shape=(16, 48, 64), steps=1)
for name, data in (("icenet", {"dataset_dir": "octa-demo/scan.tif", "repeats": 4}),
                   ("soad", {"dataset_dir": "octa-demo/flow.tif"})):
    configs = octa_monai.bundle.BUNDLES / name / "configs"
    files = {step: [f"{configs}/{step}.json", f"{configs}/fast.json"] for step in ("train", "inference")}
    monai.bundle.run("training", config_file=files["train"], output_dir=name, epochs=1, steps=1, **data)
    monai.bundle.run("inference", config_file=files["inference"], model_dir=name, output_dir="out", **data)
octa_monai.cli.main(["export", "soad", "--output", "soad.ts"])
print(octa_monai.bundle.BUNDLES)
"""


def test_the_wheel_runs_the_demo_both_bundles_and_an_export_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1:] == [str(tmp_path / "site/octa_monai/bundles")], done.stderr[-2000:]
    assert (tmp_path / "octa-demo" / "before_after.png").stat().st_size > 10_000
    assert all((tmp_path / name).is_file() for name in ("out/scan_flow.tif", "out/flow.tif", "soad.ts"))
