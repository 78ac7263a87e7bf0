// The server checks the size too, but only after the whole file has crossed the network.
const input = document.getElementById("id_file");

input.addEventListener("change", () => {
  const [file] = input.files;
  input.setCustomValidity(file?.size > input.dataset.maxBytes ? input.dataset.tooLarge : "");
  input.reportValidity();
  document.getElementById("id_modified").value = file?.lastModified ?? "";
});
