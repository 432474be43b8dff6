import pytest

from coordinator.core import Coordinator
from coordinator.rpc.site_servicer import SiteServicer
from fedcore.errors import Incompatible
from fedcore.stubs.coordinator_pb2 import GetFederationRequest
from tests.coordinator.paper_run import new_run


@pytest.mark.parametrize(
    ("image", "is_refused"),
    [({}, False), ({"bits": 16}, False), ({"bits": 12}, True), ({"fit": "crop"}, True)],
)
def test_a_site_that_would_misread_the_images_is_told_to_upgrade(
    tmp_path, monkeypatch, image, is_refused
):
    folder = new_run(tmp_path)
    schema = folder.schema()
    schema = schema.model_copy(update={"image": schema.image.model_copy(update=image)})
    folder.schema_file.write_text(schema.model_dump_json())
    monkeypatch.setattr(SiteServicer, "_site", lambda self, context: "north")
    coordinator = Coordinator(folder)

    def refuses(**request):
        try:
            SiteServicer(coordinator).GetFederation(GetFederationRequest(**request), None)
        except Incompatible as error:
            return "Upgrade" in str(error)
        return False

    assert refuses(protocol=1) == is_refused
    assert not refuses(protocol=1, fits_images=True) and not refuses()
    coordinator.store.close()
