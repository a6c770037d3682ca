import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import octa_monai, octa_monai.bundle
octa_monai.demo(shape=(16, 48, 64), steps=1)
octa_monai.export("octa-demo/clean.tif.model", "soad.ts")
print(octa_monai.bundle.BUNDLES)
"""


def test_the_wheel_runs_the_demo_and_an_export_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == str(tmp_path / "site" / "octa_monai" / "bundles"), done.stderr[-2000:]
    assert (tmp_path / "octa-demo" / "before_after.png").stat().st_size > 10_000
