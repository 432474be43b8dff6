import subprocess
import sys


def test_the_service_loads_no_torch_until_an_exam_is_ordered():
    check = "import sys, gan_service.service; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
