"""The monthly mail, on a real store and a real mail server, with the clock in the test's hands."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy.exc import OperationalError

from spanwatch_host.hub.domain.report_mail import ReportRecipient, read_addresses
from spanwatch_host.hub.services import report_mail as mailing
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.store import nodes, report_mail
from spanwatch_host.reporting import local_time
from spanwatch_host.site.folder import Member, Site
from spanwatch_shared.errors import InputError
from tests.host.hub.storing import NOW, store, write
from tests.mail import mail_server
from tests.rig import a_report, a_run, an_entry

ZONE = ZoneInfo("Asia/Kolkata")


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZONE).timestamp()


class Post:
    def __init__(self, site, database, mailbox):
        self.site = site
        self.database = database
        self.mailbox = mailbox
        self.title = "Mill Bridge"
        self.broken_month = ""

    def add(self, address, when, structure="B-12"):
        write(self.database, report_mail.add, ReportRecipient(structure, address, None, when))

    def make(self, structure, _, month):
        if structure == "A-broken" or str(month) == self.broken_month:
            raise ValueError("No such mode.")
        return mailing.MonthlyReport(self.title, ["No alarm."], f"{month}.pdf", b"%PDF-")

    def mailer(self):
        """Each is new, as after a restart."""
        return mailing.ReportMailer(self.site, self.database, self.make)

    def round(self, now, started=0.0):
        """Mail what is due, and list who got which month."""
        self.mailbox.arrived.clear()
        list(self.mailer().send_due(lambda: now, started))
        return [
            (address, next(message.iter_attachments()).get_filename()[:-4])
            for address, message in self.mailbox.arrived
        ]


@pytest.fixture
def post(tmp_path, database, monkeypatch):
    monkeypatch.setattr(local_time, "_zone", ZONE)
    site = Site(tmp_path / "site")
    site.create()
    with mail_server() as mailbox:
        targets.add(site, mailbox.url)
        yield Post(site, database, mailbox)


def test_each_month_is_mailed_once_from_local_midnight_and_caught_up_after_downtime(post):
    post.add("ana@example.org", at("2026-11-20"))
    assert post.round(at("2026-11-30 23:59:59")) == []
    assert post.round(at("2026-12-01")) == [("ana@example.org", "2026-11")]
    assert post.round(at("2026-12-01 00:01")) == []
    caught_up = [month for _, month in post.round(at("2027-03-05"))]
    assert caught_up == ["2026-12", "2027-01", "2027-02"]
    assert post.round(at("2027-01-05")) == post.round(at("2027-03-06")) == []


def test_a_bad_address_or_report_is_shown_and_retried_and_costs_the_others_nothing(post):
    post.add("ana@example.org", at("2026-11-20"))
    post.add("ben@example.org", at("2026-11-20"))
    post.add("ben@example.org", at("2026-11-20"), "A-broken")
    post.mailbox.unknown.add("ana@example.org")
    assert post.round(at("2026-12-01")) == [("ben@example.org", "2026-11")]
    assert "on A-broken, B-12 could not be mailed" in write(post.database, mailing.problems)[0]
    broken, refused = write(post.database, report_mail.list_failing)
    assert "No such mode" in broken.problem
    assert "refused the address" in refused.problem
    post.mailbox.unknown.clear()
    assert post.round(at("2026-12-01 00:00:30")) == []
    assert post.round(at("2026-12-01 00:01:01")) == [("ana@example.org", "2026-11")]
    assert "B-12" not in write(post.database, mailing.problems)[0]


def test_a_month_that_always_fails_holds_up_no_later_one(post):
    post.add("ana@example.org", at("2026-11-20"))
    post.broken_month = "2026-11"
    assert post.round(at("2026-12-01")) == []
    assert post.round(at("2027-01-01")) == [("ana@example.org", "2026-12")]
    assert post.round(at("2027-01-01 00:00:10")) == []
    assert write(post.database, mailing.problems)


def test_a_mail_is_not_repeated_while_the_store_takes_no_writes(post, monkeypatch):
    def fail(*_):
        raise OperationalError("INSERT", None, OSError("The disk is full."))

    post.add("ana@example.org", at("2026-11-20"))
    mailer = post.mailer()
    with monkeypatch.context() as full_disk:
        full_disk.setattr(report_mail, "note_arrival", fail)
        for _ in range(2):
            with pytest.raises(OperationalError):
                list(mailer.send_due(lambda: at("2026-12-01"), 0.0))
    list(mailer.send_due(lambda: at("2026-12-01"), 0.0))
    assert len(post.mailbox.arrived) == 1
    assert post.round(at("2026-12-02")) == []


def test_a_report_waits_an_hour_at_most_for_a_node_that_is_behind(post):
    store(post.database, a_run(), [an_entry(1, a_report(), time=NOW)])
    write(post.database, nodes.store_members, {"pier": Member("B-12", "")})
    post.add("ana@example.org", NOW)
    started = mailing.Month.at(NOW).end + 86400
    assert post.round(started + 60, started) == []
    assert len(post.round(started + mailing.BACKLOG_S, started)) == 1


def test_send_now_settles_what_is_owed_and_a_name_stays_text_in_the_subject(post):
    post.title = "明石 =?utf-8?q?=0A?=\r\nBcc: eve@example.org"
    post.add("ana@example.org", at("2026-11-20"))
    post.mailer().send_now("B-12", [], at("2026-12-01"))
    [(address, message)] = post.mailbox.arrived
    assert address == message["To"] == "ana@example.org"
    assert message["Subject"].startswith("明石 = ?utf-8?q?=0A?= Bcc: eve@example.org: ")
    assert message["Bcc"] is None
    assert post.round(at("2026-12-02")) == []


@pytest.mark.parametrize(
    "text", ["", "ana", "Ana <a@b.org>", "a@b.org\r\nBcc: c@d.org", "a@b..org"]
)
def test_what_is_not_an_address_is_refused(text):
    with pytest.raises(InputError, match="mail address"):
        read_addresses(text)


def test_an_address_is_listed_once_however_it_is_written():
    assert read_addresses("Ana@Zürich.ch; ana@xn--zrich-kva.ch,") == ["ana@xn--zrich-kva.ch"]


def test_send_now_is_recorded_though_nothing_is_owed_and_its_failure_raises_no_banner(post):
    post.add("ana@example.org", at("2026-12-02"))
    post.add("ben@example.org", at("2026-12-02"))
    post.mailbox.unknown.add("ben@example.org")
    post.mailer().send_now("B-12", [], at("2026-12-03"))
    reached, refused = write(post.database, report_mail.list_recipients)
    assert reached.mailed == ("2026-11",)
    assert "refused the address" in refused.problem
    assert write(post.database, mailing.problems) == []
    assert post.round(at("2026-12-04")) == []
    assert post.round(at("2027-01-01")) == [("ana@example.org", "2026-12")]
    assert write(post.database, mailing.problems)
