"""What a running hub is made of, as its routes reach it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from spanwatch_host.hub.services.commissioning.builds import Builds
from spanwatch_host.hub.services.forecasts.service import ForecastService
from spanwatch_host.hub.services.ingest.dispatch import Dispatcher
from spanwatch_host.hub.services.ingest.loop import Ingest
from spanwatch_host.hub.services.jobs.runner import Jobs
from spanwatch_host.hub.services.notifications.notifier import Notifier
from spanwatch_host.hub.services.people.access import Access
from spanwatch_host.hub.store.database import Database
from spanwatch_host.site.folder import Site


@dataclass(frozen=True)
class Services:
    site: Site
    site_name: str
    access: Access
    database: Database
    ingest: Ingest
    notifier: Notifier
    forecasts: ForecastService
    builds: Builds
    jobs: Jobs

    @property
    def dispatcher(self) -> Dispatcher:
        return self.ingest.dispatcher

    def problems(self) -> list[str]:
        """List why the hub is unwell, in words that anybody may read."""
        return [*self.ingest.problems(), *self.notifier.faults()]


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Hub = Annotated[Services, Depends(_services)]
