"""What a running hub is made of, as its routes reach it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from spanwatch_host.fleet.site import Site
from spanwatch_host.hub.access import Access
from spanwatch_host.hub.dispatch import Dispatcher
from spanwatch_host.hub.forecasts.desk import ForecastDesk
from spanwatch_host.hub.ingest import Ingest
from spanwatch_host.hub.notifying.notifier import Notifier
from spanwatch_host.hub.store.database import Database


@dataclass(frozen=True)
class Services:
    site: Site
    site_name: str
    access: Access
    database: Database
    ingest: Ingest
    notifier: Notifier
    forecasts: ForecastDesk

    @property
    def dispatcher(self) -> Dispatcher:
        return self.ingest.dispatcher


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Hub = Annotated[Services, Depends(_services)]
