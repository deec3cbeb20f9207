"""The e-mail that a team gets when a run ends."""

from django.core import mail

from blindrun.models import User
from blindrun.services.mail import send_due_mail
from blindrun_runners.job import ExitStatus
from tests.support.bundles import SECRET


def test_run_end_email_has_status_only_and_goes_to_subscribers(scenario):
    scenario.update_phase(released=True)
    User.objects.filter(pk=scenario.teammate.pk).update(mail_when_runs_end=False)
    submission = scenario.submit(name="Mine\r\nBcc: non_member@example.org")
    scenario.process_submission(ending=ExitStatus.OUT_OF_MEMORY, detail=SECRET, log=SECRET)
    send_due_mail()
    send_due_mail()
    (message,) = mail.outbox
    assert message.recipients() == [scenario.owner.email]
    assert message.subject == f"[Blindrun] Submission {submission.pk}: out of memory"
    assert SECRET not in message.body
