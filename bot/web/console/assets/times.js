// Shows every time in the browser's own zone. The page comes with them in the service's.

const format = new Intl.DateTimeFormat(document.documentElement.lang, {
  year: "numeric",
  month: "2-digit",
  day: "2-digit",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

function written(moment, isBrief) {
  const part = Object.fromEntries(format.formatToParts(moment).map(({ type, value }) => [type, value]));
  const brief = `${part.month}-${part.day} ${part.hour}:${part.minute}:${part.second}`;
  return isBrief ? brief : `${part.year}-${brief} ${part.timeZoneName}`;
}

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = written(new Date(time.dateTime), time.classList.contains("brief-time"));
  }
  for (const zone of root.querySelectorAll(".zone")) zone.textContent = format.resolvedOptions().timeZone;
}
