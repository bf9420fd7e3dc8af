from tests.browser.driver import Server
from tests.captures import block, dump_text
from tests.support import MIB


def upload(tab, **files):
    with tab.page.expect_file_chooser() as chooser:
        tab.page.get_by_role("button", name="Upload").click()
    chooser.value.set_files(
        [
            {"name": f"{name}.json", "mimeType": "text/plain", "buffer": text.encode()}
            for name, text in files.items()
        ]
    )


def test_good_and_bad_uploads_examples_and_a_report(tab, tmp_path):
    small, large = (dump_text([block(64 * MIB, (0, n * MIB, "Rock/a"))]) for n in (8, 24))
    with Server(tmp_path, "app") as server:
        tab.page.goto(server.url)
        upload(tab, broken=small[:700])
        tab.wait_for_text("broken.json, line")
        upload(tab, good=small + " " * 11 * MIB)  # more than a web socket takes by default
        tab.wait_for_text("Rock holds the most, 8 MiB")
        tab.wait_for_plots()
        tab.page.locator(".dx12lab-error").first.wait_for(state="hidden")
        upload(tab, broken=small[:700])
        tab.wait_for_text("The dump is cut short")
        assert tab.column("heap_map_blocks", "name") == ["Rock/a"]

        upload(tab, dump10=large, dump9=small)
        tab.page.get_by_role("button", name="First against last").click()
        tab.wait_for_text("Rock +16 MiB")
        tab.page.get_by_role("button", name="Make a report").click()
        with tab.page.expect_download() as download:
            tab.page.get_by_text("Download the report").click()
        assert "Rock +16 MiB" in download.value.path().read_text(encoding="utf-8")

        tab.choose("example", "dump")
        tab.wait_for_text("Sewers holds the most")
        tab.wait_for_plots()
        tab.page.close()
