% Diffuses heat on a plate in Octave, with whole-array expressions.
side = 2100;
[x, y] = meshgrid(linspace(-1, 1, side));
heat = double(x .^ 2 + y .^ 2 < 0.3);
inner = 2:side - 1;
for step = 1:4
  around = heat(inner - 1, inner) + heat(inner + 1, inner) + heat(inner, inner - 1) + heat(inner, inner + 1);
  heat(inner, inner) += 0.2 * (around - 4 * heat(inner, inner));
end
printf("%.6g\n", sum(heat(:) .^ 2));
