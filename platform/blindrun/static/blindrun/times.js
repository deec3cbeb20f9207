// Shows <time> elements in the browser's time zone.
const localTimeFormat = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short",
});

export function formatTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = localTimeFormat.format(new Date(time.dateTime));
}
