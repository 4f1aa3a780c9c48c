// Signs in with the ticket in a link's fragment, which no server or proxy is sent, and takes it out of the address.
function useTicket() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (!ticket) return;
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("sign-in");
  form.elements.ticket.value = ticket;
  form.submit();
}

addEventListener("hashchange", useTicket);
useTicket();
